#!lua flags=allow-oom
-- Removes a few folded entries that other workers have had time to read. Returns whether to go on.
local model = redis.call('HMGET', meta, 'trimmed', 'folded')
if not model[1] then return 0 end
local trimmed, cutoff, bytes = tonumber(model[1]), now_ms() - ARGV[1], 0
local more = 0
while trimmed < tonumber(model[2]) do
  local header = parse_header(redis.call('HGET', log, text(trimmed + 1)))
  if header.stamp > cutoff then break end
  if trimmed - model[1] == 100 or bytes > 2 ^ 24 then
    more = 1
    break
  end
  trimmed = trimmed + 1
  bytes = bytes + redis.call('HSTRLEN', log, header.payload)
  redis.call('HDEL', log, text(trimmed), header.payload)
end
if trimmed > tonumber(model[1]) then redis.call('HSET', meta, 'trimmed', text(trimmed)) end
return more
