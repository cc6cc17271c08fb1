#!lua flags=no-writes
-- Returns the head, then a header and payload for some entries after the caller's position.
local incarnation, epoch, seq, token, inline_bytes = unpack(ARGV)
if not in_history(incarnation, epoch, seq, token) then return false end
local head = tonumber(redis.call('HGET', meta, 'head'))
local reply, bytes = {head}, 0
for at = seq + 1, math.min(head, seq + 256) do
  local header = header_at(at)
  if not header or header.previous ~= token then return false end
  token = header.token
  local size = redis.call('HSTRLEN', log, token)
  reply[#reply + 1] = header.text
  reply[#reply + 1] = size <= tonumber(inline_bytes) and redis.call('HGET', log, token) or ''
  bytes = bytes + size
  if bytes > 16 * inline_bytes then break end
end
return reply
