#!lua flags=allow-oom
-- A new epoch makes every worker reload, in case one of them did apply the request.
local seq, token, verdict = unpack(ARGV)
local header = header_at(seq)
if not header or header.token ~= token then return 0 end
if tonumber(redis.call('HGET', meta, 'folded')) >= tonumber(seq) then return 0 end
redis.call('HSET', log, seq, header.text .. ',' .. verdict)
redis.call('HINCRBY', meta, 'epoch', 1)
return 1
