# shellcheck shell=sh
# not on: x86_64
# Samples at any instruction of HotSpot's and V8's code have whole stacks, and true callers.

# percent PATTERN: of the samples that have the function `work`.
percent() {
	grep '[;.]work[ _]' out.folded |
		awk -v pattern="$1" '{ all += $NF } $0 ~ pattern { some += $NF } END { print int(100 * some / all) }'
}

for options in -Xint -XX:TieredStopAtLevel=1 -XX:-TieredCompilation; do
	succeeds "java $options" deltac profile -F 199 -o out.folded -- \
		/usr/lib/jvm/java-17-*/bin/java -Xmx64m "$options" -cp /fixtures Busy 3000
	matches "java $options: nearly all are whole" "${output?}" 'whole [(](9[5-9]|100)[.]'
	matches "java $options: nearly all begin at the root" \
		"$(percent '^java;[^[].*;Busy.main [(]Busy.java[)]_.j.;Busy.work')" '^(9[5-9]|100)$'
	matches "java $options: the slow method has many" "$(percent 'work[^;]*;Busy.planted')" '^([3-9].|100)$'
done

succeeds node deltac profile -F 199 -o out.folded -- /usr/bin/node --sparkplug /fixtures/busy.js 6000
matches "node: nearly all are whole" "$output" 'whole [(](9[5-9]|100)[.]'
matches "node: nearly all begin at the root" "$(percent '^node;_start;.*;main [(]busy.js')" '^(9[5-9]|100)$'
matches "node: the slow function has many" "$(percent 'work[^;]*;planted')" '^([2-9].|100)$'
