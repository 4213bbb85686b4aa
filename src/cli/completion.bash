# shellcheck shell=bash
# Bash completion for nccl-ucx. The flags come from the command's own help, so they cannot fall behind.

_nccl_ucx() {
  local word=${COMP_WORDS[COMP_CWORD]} choices=
  case $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]}:$word in
    1:*) choices='run env info check bench top report replay --help --version' ;;
    *:--memory:*) choices='host cuda rocm' ;;
    *:--payload:*) choices='random bf16 gradients' ;;
    *:--library:*) choices='nccl rccl' ;;
    *:--table:*) choices='5 6 7 8 9 10 11 12' ;;
    *:--rows:*) [[ ${COMP_WORDS[1]} == bench ]] &&
      choices='ping ping-8 ping-4k ping-64k ping-512k stream stream-4k stream-128k stream-1m both-1m many-128k hol-8' ;;
    *:--connect:* | *:--rendezvous:*) choices=$(compgen -A hostname) ;;
    *:*:-*)
      choices=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null |
        sed -nE 's/^ {1,12}(-., *)?(--[a-z_-]+).*/\2/p')
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# With no match, Bash offers file names, which --plugin, --against, report and replay take.
complete -o default -F _nccl_ucx nccl-ucx
