# shellcheck shell=bash
# Bash completion for fdkrecon. It gets the commands, options and keys from `--help words`, so it works with any version.

# Usage: _fdkrecon_offer PREFIX CANDIDATE...; adds the candidates that start with PREFIX to COMPREPLY.
_fdkrecon_offer() {
    local candidate
    for candidate in "${@:2}"; do
        [[ $candidate == "$1"* ]] && COMPREPLY+=("$candidate")
    done
}

# Usage: _fdkrecon_look_up KIND [NAME]; sets `found` to all names of that kind, or to the words listed after NAME.
_fdkrecon_look_up() {
    local kind name rest
    found=()
    while read -r kind name rest; do
        if [[ $kind == "$1" && $# == 1 ]]; then
            found+=("$name")
        elif [[ $kind == "$1" && $name == "$2" ]]; then
            read -ra found <<<"$rest"
        fi
    done <<<"$table"
}

# Usage: _fdkrecon_offer_setting KEY[=VALUE]
_fdkrecon_offer_setting() {
    if [[ $1 == *=* ]]; then
        _fdkrecon_look_up key "${1%%=*}"
        _fdkrecon_offer "${1#*=}" "${found[@]}"
        return
    fi
    # One level at a time: "geo" gives "geometry.", and that gives the section's keys.
    local key rest
    _fdkrecon_look_up key
    for key in "${found[@]}"; do
        rest=${key#"$1"}
        [[ $key == "$1"* ]] || continue
        if [[ $rest == *.* ]]; then
            COMPREPLY+=("$1${rest%%.*}.")
        elif [[ $key == *.* || " ${found[*]}" != *" $key."* ]]; then
            COMPREPLY+=("$key=")
        fi
    done
    compopt -o nospace +o default
}

_fdkrecon() {
    local IFS=$' \t\n' table found words word command=- has_word='' previous='' current=''
    table=$("${1/#\~\//$HOME/}" --help words 2>/dev/null) || return
    # Split the line here, because bash's COMP_WORDS is also split at each "=".
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    if [[ $line != *[[:space:]] ]]; then
        current=${words[-1]}
        unset 'words[-1]'
    fi
    _fdkrecon_look_up command
    for word in "${words[@]:1}"; do
        if [[ ! $has_word && $word != -* && ! $previous =~ ^--(set|tolerance|ball-distance)$ ]]; then
            has_word=yes
            [[ " ${found[*]} " == *" $word "* ]] && command=$word
        fi
        previous=$word
    done

    # If COMPREPLY stays empty, bash completes file names.
    COMPREPLY=()
    if [[ $previous == --set || $current == --set=* ]]; then
        _fdkrecon_offer_setting "${current#--set=}"
    elif [[ $previous == --help && $command == - && $current != -* ]]; then
        _fdkrecon_offer "$current" config schema words
    elif [[ $previous == --tolerance || $previous == --ball-distance || $current == -*=* ]]; then
        compopt +o default
    elif [[ $current == -* && " ${words[*]} " != *" -- "* ]]; then
        _fdkrecon_look_up options "$command"
        _fdkrecon_offer "$current" "${found[@]}"
    elif [[ ! $has_word ]]; then
        _fdkrecon_offer "$current" "${found[@]}"
        if ((${#COMPREPLY[@]})); then
            compopt -o filenames
            mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
        fi
    fi
    return 0
}

complete -o default -F _fdkrecon fdkrecon
