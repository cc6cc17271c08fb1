#!lua
local incarnation, format, spec, manifest, card, size = unpack(ARGV, 1, 6)
local existing = redis.call('HGET', meta, 'incarnation')
if existing then
  -- The write lets WAIT on this connection cover an earlier attempt too.
  redis.call('HINCRBY', meta, 'repeats', 1)
  return existing
end
if not has_chunks(7) then return false end
redis.call('PERSIST', chunks)
redis.call('HSET', meta, 'incarnation', incarnation, 'format', format, 'spec', spec, 'epoch', 0,
  'head', 0, 'token', incarnation, 'trimmed', 0, 'folded', 0, 'folded_token', incarnation,
  'folded_at', text(now_ms()), 'manifest', manifest, 'card', card, 'size', size)
return incarnation
