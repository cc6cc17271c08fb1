#!lua flags=allow-oom
if redis.call('HGET', meta, 'incarnation') == ARGV[1] then redis.call('HSET', meta, 'damaged', ARGV[2]) end
