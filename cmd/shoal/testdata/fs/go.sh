# Sources, cache, scratch files and output are all on the mount.
mkdir src tmp
export GOCACHE=$PWD/cache GOTMPDIR=$PWD/tmp GOFLAGS=-buildvcs=false GOWORK=off GOPROXY=off CGO_ENABLED=0
cd src
printf 'module hello\n' >go.mod
for word in one two; do
	printf 'package main\n\nfunc main() { println("%s") }\n' $word >main.go
	go build -gcflags='all=-N -l -dwarf=false' -o hello .
	diff <(./hello 2>&1) - <<<$word
	diff <("$OTHER/src/hello" 2>&1) - <<<$word
done
