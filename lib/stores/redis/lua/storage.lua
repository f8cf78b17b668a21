-- Reads and writes the state of a lock. It is a hash, with the header in the field "lock" and a field for each
-- entry, or the same fields packed into a string as one JSON object, or the string of solo.lua.

local function emptyLock(key, name, form)
  local header = {
    format = 1, sweepAt = NEVER, keepUntil = 0, holders = 0, waiting = 0, permits = {}, queue = {}, timed = {},
  }
  return { key = key, name = name, form = form, header = header, entries = { lock = header }, changed = {}, top = 0 }
end

-- The time after which nothing in the lock matters any more.
local function deadlineOf(lock)
  local header = lock.header
  return math.max(header.keepUntil, math.ceil((lock.top + (header.holders > 0 and TOKEN_RANGE or 0)) / 1000))
end

local function readHeader(lock)
  local header = find(lock, 'lock')
  if not header or header.format ~= 1 then error(FOREIGN) end
  lock.header, lock.top = header, tonumber(header.top)
  -- A process that sweeps a whole list at once has finished the sweep.
  if header.sweepAt > 0 then header.pass = nil end
  if deadlineOf(lock) >= now then return lock end
  -- With a TTL, the key would be gone by now.
  lock = emptyLock(lock.key, lock.name, lock.form)
  lock.dirty = true
  return lock
end

local function readSoloString(lock, text)
  local id, token, permits, label = match(text, '^(%S+) (%d+) 1 (%d+) (.*)')
  if not token then error(FOREIGN) end
  lock.top = tonumber(token)
  addHolder(lock, id, {
    permits = tonumber(permits), phase = 'held', token = token, since = math.floor(lock.top / 1000),
    expires = expiryOf(lock.key), label = label,
  })
  lock.dirty, lock.holdersChanged = false, false
  return lock
end

-- `name` is what hints call the lock.
local function openLock(key, name)
  local form = call('TYPE', key).ok
  if form == 'none' then return emptyLock(key, name, form) end
  local lock = { key = key, name = name, form = form, stored = form == 'hash', entries = {}, changed = {} }
  if lock.stored then return readHeader(lock) end

  local text = form == 'string' and call('GET', key) or ''
  if text:sub(1, 1) ~= '{' then return readSoloString(emptyLock(key, name, form), text) end
  lock.entries = cjson.decode(text)
  for field in pairs(lock.entries) do lock.changed[field] = field ~= 'lock' or nil end
  return readHeader(lock)
end

local function writePacked(lock)
  local entries = {}
  for name, entry in pairs(lock.entries) do entries[name] = entry or nil end
  write('SET', lock.key, cjson.encode(entries))
end

local function writeHash(lock)
  local key, written, deleted = lock.key, { 'lock', cjson.encode(lock.header) }, {}
  for name in pairs(lock.changed) do
    local entry = lock.entries[name]
    -- unpack() is limited to a few thousand values.
    if entry then
      if #written > 1000 then write('HSET', key, unpack(written)); written = {} end
      written[#written + 1] = name
      written[#written + 1] = cjson.encode(entry)
    elseif lock.stored then
      if #deleted > 1000 then write('HDEL', key, unpack(deleted)); deleted = {} end
      deleted[#deleted + 1] = name
    end
  end
  write('HSET', key, unpack(written))
  if deleted[1] then write('HDEL', key, unpack(deleted)) end
end

local function saveLock(lock)
  if not lock.dirty then return end
  local key, header = lock.key, lock.header
  -- keepUntil only grows between sweeps, and would keep a free lock's key for a whole lease.
  -- Bars keep it anyway, and there may be thousands.
  local inUse = header.queue.first or (header.barredUntil or 0) >= now or header.pass
  if not inUse and (header.holders == 0 or (lock.shortened and header.holders == 1)) then sweep(lock, true) end
  local blank = not header.queue.first and not header.timed.first and lock.top < nowMicros
  if blank then return lock.form ~= 'none' and write('DEL', key) end

  header.top = whole(lock.top)
  -- A new hash can replace a value only if that is deleted first. In a Cluster slot that is being migrated a script
  -- may not touch an absent key, so there the lock is packed, until the key has moved.
  local replaces = lock.form ~= 'none' and not lock.stored
  if replaces and clustered and type(redis.pcall('EXISTS', key .. '?')) == 'table' then
    writePacked(lock)
  else
    if replaces then write('DEL', key) end
    writeHash(lock)
  end
  -- Redis deletes a key at once if its time is not in the future.
  local deadline = whole(math.max(deadlineOf(lock), now + 2))
  if not withoutTtl then return write('PEXPIREAT', key, deadline) end
  -- Another process may have set a TTL. A user who may not remove it must at least keep it in step with the lock.
  if lock.stored and type(redis.pcall('PERSIST', key)) == 'table' then write('PEXPIREAT', key, deadline, 'XX') end
end
