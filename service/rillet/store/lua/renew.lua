#!lua flags=allow-oom
local holder, lease_ms = unpack(ARGV)
if holds_lease(holder) then redis.call('HSET', meta, 'lease_until', text(now_ms() + lease_ms)) end
