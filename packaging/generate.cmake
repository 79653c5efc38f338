# Generates the man pages and the schema during installation, from the program's --help, so that they are never out of date.

function(ask_program program result)
    # Turn MPI off: inside a Slurm job step, only rank 0 would print anything.
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env FDKRECON_MPI=off "${program}" ${ARGN}
                    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

function(escape_roff variable)
    string(REPLACE "\\" "\\e" text "${${variable}}")
    string(REPLACE "-" "\\-" text "${text}")
    string(REPLACE "^" "\\(ha" text "${text}")
    string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
    set(${variable} "${text}" PARENT_SCOPE)
endfunction()

# Converts --help to roff. Headings end in a colon. Entries are indented by two spaces, with two or more before the description.
function(usage_as_roff program result)
    ask_program("${program}" text --help)
    escape_roff(text)
    string(REPLACE "\nUsage:\n" "\n.SH COMMANDS\n" text "${text}")
    string(REPLACE "\nOptions:\n" "\n.SH OPTIONS\n" text "${text}")
    string(REPLACE "\nExit status: " "\n.SH EXIT STATUS\n" text "${text}")
    string(REGEX REPLACE "\n   +" "  " text "${text}")
    string(REGEX REPLACE "\n  ([^ \n]+( [^ \n]+)*)" "\n.TP\n\\\\fB\\1\\\\fR" text "${text}")
    string(REGEX REPLACE "  +" "\n" text "${text}")
    string(REPLACE "\n\n.SH" "\n.SH" text "${text}")
    string(REPLACE "\n\n" "\n.PP\n" text "${text}")
    string(STRIP "${text}" text)
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Converts --help config, which prints a Markdown table for each section, to roff.
function(keys_as_roff program result)
    ask_program("${program}" text --help config)
    string(REGEX REPLACE "\n[|] Key [^\n]*\n[-|]+" "" text "${text}")
    string(REGEX REPLACE "\\[([^]\n]*)\\]\\(([a-z-]+[.]md)\\)" "\\2" text "${text}")
    escape_roff(text)
    set(cell "([^|\n]*) [|]")
    string(REGEX REPLACE "\n[|] ${cell} ${cell} ${cell} ${cell}" "\n.TP\n\\1\n\\\\&\\4\n.br\nValue: \\2\n.br\nDefault: \\3" text "${text}")
    string(REGEX REPLACE "`([^`]*)`" "\\\\fB\\1\\\\fR" text "${text}")
    string(REPLACE "## " ".SS " text "${text}")
    string(REGEX REPLACE "\n+" "\n" text "${text}")
    string(STRIP "${text}" text)
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Writes both man pages and the schema into `folder`. The last three arguments are substituted into the pages.
function(generate_from_program program folder version data_folder doc_folder)
    usage_as_roff("${program}" usage)
    keys_as_roff("${program}" keys)
    foreach(page fdkrecon.1 fdkrecon-config.5)
        configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${page}.in" "${folder}/${page}" @ONLY)
    endforeach()
    ask_program("${program}" schema --help schema)
    file(WRITE "${folder}/config.schema.json" "${schema}")
endfunction()
