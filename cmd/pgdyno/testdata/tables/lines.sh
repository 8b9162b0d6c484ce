# Prints the first 2^24 lines of the Linux source for COPY. tar names each file before its contents.
tar --extract --to-stdout --verbose --file /usr/src/linux-source-6.1.tar.xz --wildcards '*.[ch]' 2>&1 |
    tr '\t\\' '  ' | tr -cd '\n -~' |
    awk -v OFS='\t' '/^linux-source-6.1\// { file++; path = $0; number = 0; next }
                     { print file, path, ++number, substr($0, 1, 200) }' |
    head -n 16777216
