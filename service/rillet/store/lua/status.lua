#!lua flags=no-writes
return {text(now_ms()), unpack(redis.call('HMGET', meta, unpack(ARGV)))}
