#!lua flags=allow-oom
local holder, incarnation, epoch, seq, token, format, manifest, info, size, build, due, digest = unpack(ARGV, 1, 12)
if not holds_lease(holder) then return 0 end
local stored = redis.call('HMGET', meta, 'folded', 'format')
if tonumber(stored[1]) > tonumber(seq) or tonumber(stored[2]) > tonumber(format) then return 0 end
if not in_history(incarnation, epoch, seq, token) or not has_chunks(chunks, 13) then return 0 end
redis.call('HSET', meta, 'format', format, 'folded', seq, 'folded_token', token,
  'folded_at', text(now_ms()), 'manifest', manifest, 'card', info, 'size', size, 'build', build,
  'due', due, 'manifest_digest', digest, 'unfolded_bytes', 0)
redis.call('HDEL', meta, 'damaged', 'described')
return 1
