#!lua flags=allow-oom
if redis.call('HGET', meta, 'lease') == ARGV[1] then redis.call('HDEL', meta, 'lease', 'lease_until') end
