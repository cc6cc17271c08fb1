#!lua
-- Returns the model's incarnation, which is another if the name was taken, or nil if chunks are missing.
local incarnation, replaces, spec, seq, due, format, manifest, info, size = unpack(ARGV, 1, 9)
local existing = redis.call('HGET', meta, 'incarnation')
if existing and (existing == incarnation or replaces == '0') then
  -- The write lets WAIT on this connection cover an earlier attempt too.
  redis.call('HINCRBY', meta, 'repeats', 1)
  return existing
end
if not has_chunks(staged, 10) then return false end
redis.call('UNLINK', meta, log, chunks, receipts, old_receipts)
if manifest ~= '' then
  redis.call('RENAME', staged, chunks)
  redis.call('PERSIST', chunks)
end
redis.call('HSET', meta, 'incarnation', incarnation, 'format', format, 'spec', spec, 'epoch', 0,
  'head', seq, 'token', incarnation, 'trimmed', seq, 'folded', seq, 'folded_token', incarnation,
  'folded_at', text(now_ms()), 'manifest', manifest, 'card', info, 'size', size, 'due', due)
return incarnation
