#!lua flags=allow-oom
if holds_lease(ARGV[1]) then redis.call('HDEL', meta, 'lease', 'lease_until') end
