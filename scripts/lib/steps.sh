# shellcheck shell=sh
# Run named steps, time them, and print one summary.

passed=0 failed=0 summary='' first_start=$(date +%s)

# Run the command that follows the name $1, and return its success.
step()
{
	step_name=$1 step_start=$(date +%s) step_result=ok
	shift
	printf '\n=== %s\n' "$step_name"
	if "$@"; then
		passed=$((passed + 1))
	else
		failed=$((failed + 1)) step_result=FAILED
	fi
	step_line=$(printf '%-8s%-20s%5d s' "$step_result" "$step_name" $(($(date +%s) - step_start)))
	echo "=== $step_line"
	summary="$summary$step_line
"
	[ "$step_result" = ok ]
}

# Print the summary, and exit.
finish()
{
	printf '\n=== summary (%d s)\n%s\n%d passed, %d failed\n' \
		$(($(date +%s) - first_start)) "$summary" "$passed" "$failed"
	exit $((failed > 0))
}
