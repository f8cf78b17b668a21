-- What every batch needs. The script runs on Redis 6.0 and later.

local call, match = redis.call, string.match
local kinds, operations, tokenFloor, mode = ARGV[1], cjson.decode(ARGV[2]), tonumber(ARGV[3]), ARGV[5]
local clustered, withoutTtl = mode == 'c' or mode == 'cn', mode == 'n' or mode == 'cn'
local EXCLUSIVE, TOKEN_RANGE = 1, 10000
local replies = {}

local time = call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = (nowMicros - nowMicros % 1000) / 1000

-- Lua would print only 14 digits.
local function whole(number)
  return string.format('%d', number)
end

local function expiryOf(key)
  -- The field and the command both came with Redis 7.
  if redis.REDIS_VERSION_NUM then return redis.call('PEXPIRETIME', key) end
  -- The clock is read after the TTL, so that time spent in this script cannot shorten a lease.
  local remaining, clock = redis.call('PTTL', key), redis.call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000) + remaining
end
