"""The RuleProposer and the PhrasePruner of the REGAL paper."""
