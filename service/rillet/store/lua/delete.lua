#!lua flags=allow-oom
local existed = redis.call('EXISTS', meta)
redis.call('UNLINK', unpack(KEYS))
return existed
