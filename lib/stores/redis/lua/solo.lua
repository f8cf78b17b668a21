-- A lock with one holder and no waiters is a string, "1 token since id permits label", that expires with its
-- lease. These shortcuts give nil for anything but its plainest cases, and the rules take over.

local stamp, lastLease, lastExpiry

local function applySolo(key, operation)
  local kind = operation:byte()
  if kind == 97 then -- a
    if tokenFloor >= nowMicros then return nil end
    local lease, holder = match(operation, '^a (%d+) %d+ (.*)')
    if lease ~= lastLease then
      lastLease, lastExpiry = lease, whole(now + lease)
      stamp = stamp or string.format('1 %d %d ', nowMicros, now)
    end
    return call('SET', key, stamp .. holder, 'NX', 'PXAT', lastExpiry) and nowMicros
  end
  if kind ~= 114 and kind ~= 110 then return nil end -- r, n

  -- Unlike GET, MGET raises no error when the lock is a hash.
  local token, id, permits = match(call('MGET', key)[1] or '', '^1 (%d+) %d+ (%S+) (%d+)')
  if not token then return nil end

  if kind == 114 then
    local releasedId, used = match(operation, '^r (%S+) (%d+) 0 0$')
    if releasedId ~= id then return nil end
    local stored = tonumber(token)
    -- The next token comes from the clock, so the key must stay until the clock has passed this one.
    if stored >= nowMicros or (used ~= token and tonumber(used) >= nowMicros) then return nil end
    call('DEL', key)
    return stored
  end

  local renewedId, renewedPermits, lease, used = match(operation, '^n (%S+) (%d+) (%d+) (%d+)')
  if renewedId ~= id or renewedPermits ~= permits or used ~= token then return nil end
  if lease ~= '0' then
    -- Always a write, even if it changes nothing: WAIT covers only the writes of its own connection.
    call('PEXPIREAT', key, whole(math.max(now + lease, call('PEXPIRETIME', key))))
  end
  return tonumber(token)
end
