#!lua flags=allow-oom
-- Brings a model's description up to date between its checkpoints or, given nothing, asks for that.
local incarnation, epoch, seq, token, info = unpack(ARGV)
local model = redis.call('HMGET', meta, 'folded', 'described', 'head')
if not incarnation then
  if model[3] then redis.call('HSET', meta, 'description_wanted', model[3]) end
elseif in_history(incarnation, epoch, seq, token) and tonumber(seq) > math.max(model[1], model[2] or 0) then
  redis.call('HSET', meta, 'card', info, 'described', seq, 'described_at', text(now_ms()))
end
