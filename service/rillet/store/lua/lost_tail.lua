#!lua flags=allow-oom
if redis.call('HGET', meta, 'incarnation') == ARGV[1] then redis.call('HINCRBY', meta, 'lost_tails', 1) end
