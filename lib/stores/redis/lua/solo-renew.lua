-- The shortcut of solo.lua for a renewal. Gives the reply, or nothing to leave it to the rules.

local function renewSolo(key, fields)
  local id, token, permits, lease, label = match(fields, '^(%S+) (%d+) (%d+) (%d+) %d (.*)')
  local value = call('MGET', key)[1] or ''
  local heldId, heldToken, heldPermits, expires = match(value, SOLO)
  if heldId ~= id or heldPermits ~= permits or tonumber(expires or now) < now then return nil end
  local raises = token ~= heldToken
  if not raises and lease == '0' then return tonumber(token) end

  expires = math.max(now + lease, expires or expiryOf(key))
  if raises then
    -- The key's own life has to cover the tokens that the grant may go on to use.
    local raised = tonumber(token)
    if raised < tonumber(heldToken) or raised >= nowMicros or raised + TOKEN_RANGE > expires * 1000 then return nil end
  end
  -- Always a write, even if it changes nothing: WAIT covers only the writes of its own connection.
  if withoutTtl then
    local labelJson = raises and cjson.encode(label) or match(value, '"label":(.*)}}$')
    if try('SET', key, (pack(id, nil, token, permits, whole(expires), labelJson))).err then return nil end
  else
    if raises and try('SET', key, id .. ' ' .. token .. ' 1 ' .. permits .. ' ' .. label, 'KEEPTTL').err then return nil end
    if lease ~= '0' and try('PEXPIREAT', key, whole(expires)) ~= 1 then return nil end
  end
  return tonumber(heldToken)
end
