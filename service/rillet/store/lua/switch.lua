#!lua flags=allow-oom
local holder, incarnation, epoch, seq, token, format, manifest, card, size, build, due = unpack(ARGV, 1, 11)
local model = redis.call('HMGET', meta, 'lease', 'folded')
if model[1] ~= holder or tonumber(model[2]) > tonumber(seq) then return 0 end
if not in_history(incarnation, epoch, seq, token) or not has_chunks(12) then return 0 end
redis.call('HSET', meta, 'format', format, 'folded', seq, 'folded_token', token,
  'folded_at', text(now_ms()), 'manifest', manifest, 'card', card, 'size', size, 'build', build,
  'due', due, 'unfolded_bytes', 0)
redis.call('HDEL', meta, 'damaged', 'unfolded_since')
local following = redis.call('HGET', log, text(seq + 1))
if following then redis.call('HSET', meta, 'unfolded_since', text(parse_header(following).stamp)) end
return 1
