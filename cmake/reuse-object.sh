# A compiler launcher: takes the object from ./reused if it is there, and compiles it if not.
for word; do
  [ "$previous" = -o ] && object=$word
  previous=$word
done
[ -f "reused/$object" ] || exec "$@"
mv "reused/$object" "$object" && echo "$object:" >"$object.d"
