jobs=(
	--size=9m --verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=1 --output="$LOCAL/report"
	--name=large --ioengine=psync --rw=write --bs=1m
	--name=mixed --ioengine=psync --rw=randwrite --bsrange=512-128k --fsync=50
	--name=direct --ioengine=psync --rw=randwrite --bs=64k --direct=1
	--name=mapped --ioengine=mmap --rw=randwrite --bs=16k
)
fio "${jobs[@]}"
cd "$OTHER"
fio --verify_only "${jobs[@]}"
