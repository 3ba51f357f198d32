# Writers race to number their rows. A lock that fails, or a stale page, repeats a number or loses a row.
sql() { sqlite3 -bail -init /dev/null -cmd '.timeout 120000' "$@"; }

race() {
	local mode=$1 db=$2 writers=() dir pid
	shift 2
	diff <(sql "$db" "PRAGMA journal_mode=$mode; CREATE TABLE t(n INTEGER, pad BLOB); CREATE INDEX i ON t(pad);") - <<<"$mode"
	for dir; do
		for _ in {1..12}; do
			echo 'BEGIN IMMEDIATE; INSERT INTO t SELECT count(*) + 1, randomblob(3000) FROM t; COMMIT;'
		done | sql "$dir/$db" &
		writers+=($!)
	done
	for pid in "${writers[@]}"; do wait "$pid"; done
	for dir in . "$OTHER"; do
		diff <(sql "$dir/$db" 'SELECT count(DISTINCT n), max(n) FROM t; VACUUM; PRAGMA integrity_check;') - <<<"$((12 * $#))|$((12 * $#))"$'\nok'
	done
}

race delete rollback.db . . .
race wal wal.db . . .
race delete shared.db . "$OTHER" . "$OTHER"
