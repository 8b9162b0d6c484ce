# For run.sh. Anyone on the machine can read a program's arguments, so a password in DB reaches psql as PGPASSWORD.
# This reads both of libpq's forms. It starts no program, and its messages repeat nothing of DB.
# shellcheck shell=sh

refuse_db() { fail "DB is no connection string that the plan can use: $1." 'Nothing was changed.'; }

# Takes the password $2, and succeeds, if $1 names that. Other secrets have no variable.
take_password() {
    case $1 in
    password) export PGPASSWORD="$2" ;;
    sslpassword | oauth_client_secret | scram_*_key)
        refuse_db "psql's arguments would show its $1. Put that in a service file, and use DB=service=NAME" ;;
    '' | *[!a-z_]*) refuse_db 'the name of a parameter is not in small letters' ;;
    *) return 1 ;;
    esac
}

# Sets decoded to $1 without its percent signs.
decode() {
    decoded=
    while [ "${1#*%}" != "$1" ]; do
        set -- "${1#*%}" "${1%%\%*}"
        case $1 in
        00* | [!0-9A-Fa-f]* | ?[!0-9A-Fa-f]* | ? | '') refuse_db 'a % must be written as %25' ;;
        esac
        # The dot keeps a line break.
        byte=$(printf %b. "\\0$(printf %o "0x${1%"${1#??}"}")")
        decoded=$decoded$2${byte%.}
        set -- "${1#??}"
    done
    decoded=$decoded$1
}

read_uri() {
    database=${1%%://*}://
    rest=${1#*://}
    case ${rest%%/*} in
    *@*)
        login=${rest%%@*}
        rest=${rest#*@}
        case ${login%%:*} in *\?*) refuse_db 'an @ in a parameter must be written as %40' ;; esac
        case $login in *:?*) decode "${login#*:}" && take_password password "$decoded" ;; esac
        database=$database${login%%:*}@
        ;;
    esac
    address=${rest%%\?*}
    case $address in *@*) refuse_db 'an @ or a / in a password or a name must be written as %40 or %2F' ;; esac
    database=$database$address
    rest=${rest#"$address"}
    separator='?'
    while rest=${rest#?} && [ -n "$rest" ]; do
        parameter=${rest%%&*}
        rest=${rest#"$parameter"}
        case $parameter in *=*) ;; *) refuse_db 'a parameter has no value' ;; esac
        decode "${parameter%%=*}"
        key=$decoded
        decode "${parameter#*=}"
        if ! take_password "$key" "$decoded"; then
            database=$database$separator$parameter
            separator='&'
        fi
    done
}

skip_blanks() { rest=${rest#"${rest%%[![:space:]]*}"}; }

# Moves the first character of rest to letter.
next_letter() {
    letter=${rest%"${rest#?}"}
    rest=${rest#?}
}

# Takes a value, which may be in quotes, from the start of rest.
read_value() {
    value=
    is_quoted=
    case $rest in \'*) next_letter && is_quoted=yes ;; esac
    while next_letter; do
        case $is_quoted:$letter in
        yes:) refuse_db 'a quote is not closed' ;;
        yes:\' | : | :[[:space:]]) return ;;
        *:\\) next_letter ;;
        esac
        value=$value$letter
    done
}

read_keywords() {
    database=
    rest=$1
    while skip_blanks && [ -n "$rest" ]; do
        from_key=$rest
        key=${rest%%[=[:space:]]*}
        rest=${rest#"$key"}
        skip_blanks
        next_letter
        [ "$letter" = = ] || refuse_db 'a parameter has no value'
        skip_blanks
        read_value
        take_password "$key" "$value" || database="$database ${from_key%"$rest"}"
    done
}

# Sets database to $1 without its password.
hide_password() {
    case $1 in
    postgres://* | postgresql://*) read_uri "$1" ;;
    *=*) read_keywords "$1" ;;
    *) database=$1 ;;
    esac
    case $database in
    postgres://* | postgresql://*) ;;
    *://*) refuse_db 'a URI must stand alone, and begin with postgres://' ;;
    esac
}
