#!lua flags=allow-oom
-- A failover can undo the holder's switch and keep its lease. The chunks are then in use again.
if not holds_lease(ARGV[1]) or redis.call('HGET', meta, 'manifest_digest') ~= ARGV[2] then return 0 end
redis.call('HDEL', chunks, unpack(ARGV, 3))
return 1
