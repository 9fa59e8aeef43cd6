# Temporal's own command, whose development server the tests of remote workers start.
conda_install temporal temporalio-cli
export TEMPORAL_CLI=$TOOLS/temporal/bin/temporal
