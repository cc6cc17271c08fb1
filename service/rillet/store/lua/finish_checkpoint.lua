#!lua flags=allow-oom
-- Until this runs a checkpoint stays due, so that one cut short leaves no unused chunks for long.
if not holds_lease(ARGV[1]) then return 0 end
local following = header_at(redis.call('HGET', meta, 'folded') + 1)
if following then
  redis.call('HSET', meta, 'unfolded_since', text(following.stamp))
else
  redis.call('HDEL', meta, 'unfolded_since')
end
return 1
