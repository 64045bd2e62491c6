"""The paper's recipe to the letter, and the changes that lead from it to rkm's defaults."""
