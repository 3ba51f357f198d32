export GIT_CONFIG_GLOBAL=$LOCAL/config GIT_CONFIG_NOSYSTEM=1
git config --global user.name Test
git config --global user.email test@example.com
git init -q -b main "$LOCAL/origin"
for part in docs internal/fs packaging; do
	cp -r "$SOURCE/$part" "$LOCAL/origin"
	ln -sfn "${part##*/}" "$LOCAL/origin/latest"
	git -C "$LOCAL/origin" add -A
	git -C "$LOCAL/origin" commit -qm "Add $part"
done

git clone -q --no-local "$LOCAL/origin" clone
cd clone
git fsck --full --strict
git checkout -q HEAD~2
git checkout -q main
diff -r --no-dereference -x .git "$LOCAL/origin" .
git mv docs manual
git commit -qm Rename
git gc -q --prune=now

cd "$OTHER/clone"
git fsck --full --strict
diff /dev/null <(git status --porcelain)
diff <(git rev-list --count HEAD) - <<<4
