package cli

import "github.com/spf13/cobra"

func (a *app) s3() *cobra.Command {
	return group("s3", "Serve a pool over S3, and manage its keys and buckets", a.s3Key())
}
