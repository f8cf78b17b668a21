-- What every batch needs. The script runs on Redis 6.0 and later.

local call, match = redis.call, string.match
local kinds, operations, tokenFloor, mode = ARGV[1], cjson.decode(ARGV[2]), tonumber(ARGV[3]), ARGV[5]
local clustered, withoutTtl = mode == 'c' or mode == 'cn', mode == 'n' or mode == 'cn'
local EXCLUSIVE, TOKEN_RANGE = 1, 10000

local time = call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = (nowMicros - nowMicros % 1000) / 1000

-- Lua would print only 14 digits.
local function whole(number)
  return string.format('%d', number)
end

local function expiryOf(key)
  -- The field and the command both came with Redis 7.
  if redis.REDIS_VERSION_NUM then return call('PEXPIRETIME', key) end
  -- The clock is read after the TTL, so that time spent in this script cannot shorten a lease.
  local remaining, clock = call('PTTL', key), call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000) + remaining
end

-- nil before the first write, and false if the server takes none, as a replica does.
local writable

-- Holders must renew and release on a full server too. Redis checks its memory only until a script has run a
-- write command, so after a refusal one that changes nothing goes first.
local function write(command, key, ...)
  if not writable then
    local reply = redis.pcall(command, key, ...)
    writable = type(reply) ~= 'table' or not reply.err
    if writable then return reply end
    redis.pcall('HDEL', key, '')
  end
  local reply = call(command, key, ...)
  writable = true
  return reply
end
