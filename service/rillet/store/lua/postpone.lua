#!lua flags=allow-oom
-- Does nothing if a writer has marked the model since the caller looked.
local _, agenda = unpack(KEYS)
local name, marked, due = unpack(ARGV)
if tonumber(redis.call('ZSCORE', agenda, name)) ~= tonumber(marked) then return end
if due == '' then redis.call('ZREM', agenda, name) else redis.call('ZADD', agenda, due, name) end
