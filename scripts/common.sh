# shellcheck shell=bash
# Set-up shared by the scripts: packages and build trees. Source it, then call `prepare`.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
jobs=$(nproc)

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit 1
}

# quietly COMMAND...: show the command's output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	die "failed: $*"
}

# is_provided THING: scripts/packages says what a thing may be.
is_provided() {
	case $1 in
	*'|'*) is_provided "${1%%|*}" || is_provided "${1#*|}" ;;
	/*) compgen -G "$1" ;;
	*.pc) pkg-config --exists "${1%.pc}" ;;
	*.h) cc -E - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' ;;
	*'['*) compgen -c -X "!$1" ;;
	*) command -v "$1" ;;
	esac &>/dev/null
}

# first_command NAME...: print the first that is installed.
first_command() {
	local name

	for name; do
		command -v "$name" && return
	done
	die "none of these is installed: $*"
}

# installable 'A|B...': print the first of the packages that apt has, or else the last.
installable() {
	local names name

	IFS='|' read -ra names <<<"$1"
	for name in "${names[@]}"; do
		[[ $name != "${names[-1]}" ]] || break
		[[ $(LC_ALL=C apt-cache policy "$name") != *'Candidate: '[0-9]* ]] || break
	done
	echo "$name"
}

# missing_packages GROUP[/PACKAGE]...: print those of the packages that this system lacks.
missing_packages() {
	local fields thing

	while read -ra fields; do
		((${#fields[@]} > 2)) || continue
		[[ " $* " == *" ${fields[0]} "* || " $* " == *" ${fields[0]}/${fields[1]%%|*} "* ]] || continue
		for thing in "${fields[@]:2}"; do
			if ! is_provided "$thing"; then
				echo "${fields[1]}"
				break
			fi
		done
	done <"$root/scripts/packages"
}

# install_packages GROUP[/PACKAGE]...
install_packages() {
	local missing i apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)

	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0

	is_provided apt-get ||
		die "install this system's equivalents of these Debian packages: ${missing[*]}"
	if ((EUID != 0)); then
		is_provided sudo ||
			die "${missing[*]} must be installed; as root, run: $root/scripts/install-packages $*"
		apt=(sudo "${apt[@]}")
	fi
	# One unreachable third-party source fails the update, but rarely the installation.
	"${apt[@]}" -qq update || true
	for i in "${!missing[@]}"; do
		missing[i]=$(installable "${missing[i]}")
	done
	say "installing ${missing[*]}"
	quietly "${apt[@]}" -o "DPkg::Path=$root/scripts/no-services:/usr/sbin:/usr/bin:/sbin:/bin" \
		install -y --no-install-recommends "${missing[@]}"
}

# conda_prefix FOLDER PACKAGE...: install conda-forge's packages there, unless that has been done.
conda_prefix() {
	[[ ! -f $1/fetched || $(<"$1/fetched") != "${*:2}" ]] || return 0
	is_provided micromamba ||
		die "micromamba is needed, to fetch conda-forge's ${*:2}; install it and try again"
	say "fetching ${*:2}"
	rm -rf "$1"
	quietly micromamba create --yes --prefix "$1" --override-channels -c conda-forge "${@:2}"
	echo "${*:2}" >"$1/fetched"
}

# configure_tree VARIANT: make sure that build/VARIANT has a Makefile.
configure_tree() {
	local tree=$root/build/$1 flags=() inputs

	case $1 in
	release) ;;
	sanitize) flags=(--enable-sanitizers --enable-werror) ;;
	fuzz) flags=(--enable-sanitizers CC=clang 'CFLAGS=-O2 -g -fsanitize=fuzzer-no-link') ;;
	*) die "no build variant is called '$1'" ;;
	esac

	# make notices changed sources by itself, but not that an optional library has arrived.
	inputs="$root ${flags[*]} without $(missing_packages test/check)"
	if [[ -f $root/configure && -f $root/Makefile.in && -f $tree/Makefile &&
		-f $tree/configured && $(<"$tree/configured") == "$inputs" ]]; then
		return
	fi

	say "setting up build/$1"
	[[ -f $root/configure && -f $root/Makefile.in ]] || quietly autoreconf --install "$root"
	mkdir -p "$tree"
	quietly env -C "$tree" ../../configure "${flags[@]}"
	echo "$inputs" >"$tree/configured"
}

# prepare VARIANT GROUP[/PACKAGE]...: install the packages and bring build/VARIANT up to date.
# Standard input and output are left to the command that the caller runs next.
prepare() {
	{
		# Locking the folder needs no file that root and a user would both have to own.
		flock 9
		install_packages "${@:2}"
		configure_tree "$1"
		quietly make -C "$root/build/$1" -j"$jobs"
	} 9<"$root" </dev/null >&2
}

# list_tests NAME...: print the tests in these files and folders, as tests/tests.am names them.
list_tests() {
	local name path

	for name; do
		path=$name
		[[ -e $path ]] || path=$root/$name
		path=$(realpath -m --relative-to="$root" "$path")
		grep -oE 'tests/((cli|packaging)/[^ ]+\.py|unit/run$)' "$root/tests/tests.am" |
			awk -v path="$path/" 'index($0 "/", path) == 1 && !seen[$0]++' | grep . ||
			die "tests/tests.am names no test in '$name'"
	done
}

# test_needs TEST...: print test/PACKAGE for each package in the "# Needs:" lines of these tests
# and of the harness.
test_needs() {
	local file

	for file in tests/harness/__init__.py "$@"; do
		[[ $file != *.py ]] || sed -n 's/^# Needs://p' "$root/$file"
	done | xargs printf 'test/%s\n' | sort -u
}

# print_total PASSED FAILED SKIPPED
print_total() {
	local total="$1 passed, $2 failed"

	(($3 == 0)) || total+=", $3 skipped"
	echo "$total"
}

# run_tests TREE [TEST...]: run `make check`, and print the failures and a total.
run_tests() {
	local tree=$1 log=$1/test-suite.log status=0 tests passed failed skipped

	tests=$(list_tests "${@:2}") || exit
	rm -f "$log"
	make -s -C "$tree" -j"$jobs" check ${tests:+"TESTS=${tests//$'\n'/ }"} \
		>"$tree/check.log" 2>&1 || status=$?
	if [[ ! -f $log ]]; then
		cat "$tree/check.log" >&2
		die "the tests did not run"
	fi

	# total KIND: one figure of Automake's summary, which counts single cases.
	total() {
		awk -v kind="$1:" '$1 == "#" && $2 == kind { print $3; exit }' "$log"
	}
	passed=$(total PASS)
	failed=$(($(total FAIL) + $(total XPASS) + $(total ERROR)))
	skipped=$(total SKIP)

	if ((failed)); then
		grep -vE '^(ok |PASS: )' "$log"
	else
		grep '^SKIP: ' "$tree/check.log" || true
	fi
	print_total "$passed" "$failed" "$skipped"
	((status == 0 && passed > 0))
}
