-- The hash says who has the lock. Each operation first brings our state into line with it, then applies the
-- rules, and then writes our holders back to it.

local NOT_A_LOCK = { err = "the lock's name is in use for something other than a Redisson RLock" }
-- Redisson has no queue, so after our release its waiters get this long to be first.
local HEAD_START, HEAD_START_MARK = 20, 'y:'

-- Our holders that keep others out, by id.
local function ourHolders(lock)
  local holders, name = {}, lock.header.holders > 0 and lock.header.timed.first
  while name do
    local entry = find(lock, name)
    if entry.phase and entry.phase ~= 'offered' then holders[name:sub(3)] = entry end
    name = entry.next
  end
  return holders
end

-- Drops our holders that are gone from the hash, and gives the others and the fields of strangers.
local function reconcile(lock, fields)
  local holders = ourHolders(lock)
  for id, holder in pairs(holders) do
    if not fields[OUR_FIELD .. id] then
      holders[id] = nil
      evictHolder(lock, 'h:' .. id)
      if holder.expires >= now then hint(lock, 'revoked', id) end
    end
    fields[OUR_FIELD .. id] = nil
  end
  return holders, fields
end

-- Shows the rules a holder that is not ours, for one operation. That is no change for which idle waiters are woken.
local function addStranger(lock, id, expires)
  local holdersChanged = lock.holdersChanged
  addHolder(lock, id, {
    permits = EXCLUSIVE, phase = 'held', token = '0', since = now, expires = expires,
    label = cjson.encode({ 'Redisson', 0, 'RLock' }),
  })
  lock.holdersChanged = holdersChanged
end

local function writeBack(lock, before, strangers)
  local name, holders, expires, changed = lock.name, ourHolders(lock), 0, false
  for id in pairs(before) do
    if not holders[id] then changed = write('HDEL', name, OUR_FIELD .. id) == 1 or changed end
  end
  -- A hold that is put back after a stranger has entered stays out of its hash, and is dropped the next time.
  if next(strangers) then return false end
  for id, holder in pairs(holders) do
    write('HSET', name, OUR_FIELD .. id, 1)
    expires = math.max(expires, holder.expires)
  end
  if expires > 0 then write('PEXPIREAT', name, whole(expires)) end
  return changed
end

local function applyShared(name, stateKey, kind, operation, terms)
  local acquires, fields = kind == 'a' or kind == 'A', readHash(name)
  if not fields then
    if acquires then error(NOT_A_LOCK) end
    return kind == 'i' and { 0 } or 0
  end
  local lock = openLock(stateKey, name)
  local before, strangers = reconcile(lock, fields)

  local blockedUntil
  local headStart = find(lock, HEAD_START_MARK)
  if next(strangers) then
    local ttl = call('PTTL', name)
    blockedUntil = now + (ttl < 0 and WAITER_TTL or ttl)
    for field in pairs(strangers) do addStranger(lock, field, blockedUntil) end
    if headStart then unlink(lock, lock.header.timed, HEAD_START_MARK) end
  elseif headStart and headStart.expires >= now and acquires and not before[operation]
    and not terms:find('^%d+ 0 ') then
    blockedUntil = headStart.expires
    addStranger(lock, HEAD_START_MARK, blockedUntil)
  end

  local reply
  local offered = acquires and blockedUntil and find(lock, 'h:' .. operation)
  if offered and offered.phase == 'offered' then
    -- Redisson knows nothing of offers and has gone first. The waiter keeps its offer, and so stays next.
    edit(lock, 'h:' .. operation).expires = watch(lock.header, now + WAITER_TTL)
    mark(lock, 'p:' .. clientOf(operation), now + WAITER_TTL)
    reply = -math.min(blockedUntil - now + 1, WAITER_TTL)
  else
    reply = transition(lock, kind, operation, terms)
  end

  local freed = false
  if find(lock, 'h:' .. HEAD_START_MARK) then removeHolder(lock, 'h:' .. HEAD_START_MARK) end
  for field in pairs(strangers) do
    if find(lock, 'h:' .. field) then
      removeHolder(lock, 'h:' .. field)
    else
      write('HDEL', name, field)
      strangers[field], freed = nil, true
    end
  end
  freed = writeBack(lock, before, strangers) or freed
  -- After a minHold has shortened the lease, Redisson's waiters must ask how long it now is.
  if (freed or lock.shortened) and announce(name) and freed then mark(lock, HEAD_START_MARK, now + HEAD_START) end
  saveLock(lock)
  return reply
end
