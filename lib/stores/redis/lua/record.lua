-- A record is a string, "1 version value", that is only ever replaced by a higher version.

local function advance(key, fields)
  local version, ttl, value = match(fields, '^(%d+) (%d+) (.*)')
  local storedVersion, storedValue = match(call('GET', key) or '1 0 ', '^1 (%d+) (.*)')
  if not storedVersion then error(FOREIGN) end
  -- A replay writes again, because WAIT covers only the writes of its own connection.
  local replay = version ~= '0' and version == storedVersion and value == storedValue
  if tonumber(version) <= tonumber(storedVersion) and not replay then
    return { tonumber(storedVersion), storedValue, now }
  end
  call('SET', key, '1 ' .. version .. ' ' .. value, 'PXAT', whole(now + ttl))
  return { tonumber(version), value, now }
end
