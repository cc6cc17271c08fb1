#!lua flags=allow-oom
local models, agenda, sweeper = unpack(KEYS)
redis.call('SREM', models, ARGV[1])
redis.call('ZREM', agenda, ARGV[1])
if redis.call('EXISTS', models) == 0 then redis.call('DEL', sweeper) end
