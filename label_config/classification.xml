<View>
  <Text name="text" value="$text"/>
  <Choices name="label" toName="text" choice="single" showInline="true"
           required="true" requiredMessage="Choose a label.">
    <Choice value="Positive"/>
    <Choice value="Negative"/>
  </Choices>
  <!-- Optional: a phrase highlighted with one of these becomes a rule, and evidence shows here. -->
  <View style="margin-top: 1em">
    <Header value="To make a rule, pick a label and highlight a phrase" size="6"/>
    <Labels name="regal_rule" toName="text">
      <Label value="Positive" background="#2f9e44"/>
      <Label value="Negative" background="#e03131"/>
    </Labels>
  </View>
</View>
