#!lua flags=allow-oom
local incarnation, holder, lease_ms = unpack(ARGV)
local model = redis.call('HMGET', meta, 'incarnation', 'lease', 'lease_until')
if model[1] ~= incarnation then return 0 end
if model[2] ~= holder and model[2] and tonumber(model[3]) > now_ms() then return 0 end
redis.call('HSET', meta, 'lease', holder, 'lease_until', text(now_ms() + lease_ms))
return 1
