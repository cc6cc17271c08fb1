#!lua flags=no-writes
return receipt(ARGV[1])
