<View>
  <!-- To ask the same of every task, write the question here in place of $question. -->
  <Header value="$question" size="4"/>
  <Labels name="answers" toName="text">
    <Label value="Answer" background="#1c7ed6"/>
  </Labels>
  <Text name="text" value="$text"/>
</View>
