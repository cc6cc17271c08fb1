#!lua flags=allow-oom
-- A new epoch makes every worker reload, in case one of them did apply the request.
local seq, token, exclusions, count, is_fatal = unpack(ARGV)
local header = header_at(seq)
if not header or header.token ~= token then return 0 end
local model = redis.call('HMGET', meta, 'folded', 'confirmed')
if tonumber(model[1]) >= tonumber(seq) then return 0 end
if is_fatal == '1' and tonumber(model[2] or 0) >= tonumber(seq) then return 0 end
if header.text:find(',' .. exclusions, 1, true) then return 0 end
-- Whoever died on this entry while loading the model says nothing about the model.
if is_fatal == '1' then redis.call('HDEL', meta, 'marks') end
redis.call('HSET', log, seq, header.text .. ',' .. exclusions)
redis.call('HINCRBY', meta, 'epoch', 1)
redis.call('HINCRBY', meta, 'skipped', count)
return 1
