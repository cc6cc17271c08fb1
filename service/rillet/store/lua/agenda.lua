#!lua flags=allow-oom
-- Returns whether the caller is the sweeper, then each due model and when it was marked.
local _, agenda, sweeper = unpack(KEYS)
local worker, lease_ms = unpack(ARGV)
local due = redis.call('ZRANGEBYSCORE', agenda, '-inf', text(now_ms()), 'WITHSCORES')
if #due == 0 or (redis.call('GET', sweeper) or worker) ~= worker then return {0, due} end
redis.call('SET', sweeper, worker, 'PX', lease_ms)
return {1, due}
