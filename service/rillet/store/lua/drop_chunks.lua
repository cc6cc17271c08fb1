#!lua flags=allow-oom
if not holds_lease(ARGV[1]) then return 0 end
redis.call('HDEL', chunks, unpack(ARGV, 2))
return 1
