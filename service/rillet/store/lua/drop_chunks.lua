#!lua flags=allow-oom
if not renew_lease(ARGV[1], ARGV[2]) then return 0 end
redis.call('HDEL', chunks, unpack(ARGV, 3))
return 1
