-- Usage: luajit -joff interpreter.lua ROUNDS
-- Runs the interpreter's helpers, and calls into it from C.
local sum, texts = 0, {}
for round = 1, tonumber(arg[1]) do
	for i = 1, 10 do
		sum = (sum + i * 7 % 97) % 1000003 + i ^ 0.5 + math.ceil(i / 7) + math.floor(i / 3)
		texts[i] = tostring(round + i)
	end
	for _, text in pairs(texts) do sum = sum + #text end
	local resume = coroutine.wrap(function(a) return coroutine.yield(a) end)
	resume(1)
	resume(2)
	table.sort({ 3, 2, 1 }, function(a, b) return a < b end)
	string.gsub("abc", "%w", function(letter) return letter end)
	if round % 100 == 1 then pcall(error, "caught") end
end
