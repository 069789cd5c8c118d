# shellcheck shell=bash
# Completion for deltac(1). Commands, options and layouts all come from its --help.

_deltac() {
	local program=${1/#\~/$HOME} word=$2 previous=$3 help line words=()
	local option='^ +(-[^-], )?(--[a-z-]+)(=([A-Z:=]+))? +(.*)'

	COMPREPLY=()
	# Bash splits --option=value in three.
	[[ $word != = ]] || word=
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[[ ${COMP_WORDS[COMP_CWORD]} != = ]] || previous=${COMP_WORDS[COMP_CWORD - 1]}

	if ((COMP_CWORD == 1)); then
		words=(--help --version)
		while IFS= read -r line; do
			[[ $line =~ ^\ \ ([a-z-]+)\  ]] && words+=("${BASH_REMATCH[1]}")
		done < <("$program" --help 2>/dev/null)
		mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$word")
		return
	fi

	# What follows -- may be another program's command line.
	[[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *' -- '* ]] || return 0
	help=$(ARGP_HELP_FMT=rmargin=9999 "$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
	while IFS= read -r line; do
		[[ $line =~ $option ]] || continue
		words+=("${BASH_REMATCH[2]}")
		[[ $previous == "${BASH_REMATCH[2]}" || "$previous, " == "${BASH_REMATCH[1]}" ]] ||
			continue
		case ${BASH_REMATCH[4]} in
		'') continue ;;
		LAYOUT)
			line=$(sed -E 's/\([^)]*\)|,| or / /g' <<<"${BASH_REMATCH[5]}")
			mapfile -t COMPREPLY < <(compgen -W "$line" -- "$word")
			;;
		GROUP) mapfile -t COMPREPLY < <(compgen -g -- "$word") ;;
		USER) mapfile -t COMPREPLY < <(compgen -u -- "$word") ;;
		PID) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '![0-9]*' -- "$word") ;;
		esac
		return 0
	done <<<"$help"
	[[ $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$word")
}

# Where there is no reply, bash offers file names.
complete -o default -F _deltac deltac
