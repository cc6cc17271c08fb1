#!lua flags=allow-oom
-- Returns the time, whether the caller is the sweeper, then each due model and when it was marked.
local _, agenda, sweeper = unpack(KEYS)
local worker, lease_ms = unpack(ARGV)
local now = text(now_ms())
local due = redis.call('ZRANGEBYSCORE', agenda, '-inf', now, 'WITHSCORES')
if #due == 0 or (redis.call('GET', sweeper) or worker) ~= worker then return {now, 0, due} end
redis.call('SET', sweeper, worker, 'PX', lease_ms)
return {now, 1, due}
