package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func yesFlag(cmd *cobra.Command, yes *bool) *cobra.Command {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask; needed without a terminal")
	return cmd
}

// confirm says what would be lost and asks, unless yes is set. The user's thinking
// does not count against --timeout.
func (c call) confirm(yes bool, loss string) error {
	if yes {
		return nil
	}
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return fmt.Errorf("this would remove %s; there is no terminal to ask on, so add --yes to go ahead", loss)
	}
	c.dog.pause()
	defer c.dog.resume()
	fmt.Fprintf(os.Stderr, "This removes %s.\nIt cannot be undone. Go ahead? [y/N] ", loss)
	line, err := await(c.ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(os.Stderr)
	} else if answer := strings.ToLower(strings.TrimSpace(line)); answer == "y" || answer == "yes" {
		return nil
	}
	return errors.New("nothing was removed")
}

// agree is confirm for what goes by a name. describe gives what would go, and its
// identity, since the question may stay open for hours.
func agree(c call, yes bool, describe func() (id, loss string, err error)) (loss string, _ error) {
	id, loss, err := describe()
	if err != nil || yes {
		return loss, err
	}
	if err := c.confirm(false, loss); err != nil {
		return "", err
	}
	now, _, err := describe()
	if err == nil && now != id {
		err = errors.New("it has been replaced by another of that name; nothing was removed")
	}
	return loss, err
}
