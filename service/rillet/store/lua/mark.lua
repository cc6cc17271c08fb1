#!lua flags=allow-oom
local models, agenda = unpack(KEYS)
local name, most = unpack(ARGV)
local is_new = redis.call('SISMEMBER', models, name) == 0
if is_new and most ~= '' and redis.call('SCARD', models) >= tonumber(most) then return 0 end
redis.call('SADD', models, name)
redis.call('ZADD', agenda, text(now_ms()), name)
return 1
